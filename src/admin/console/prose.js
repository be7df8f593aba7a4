// Draws the server's messages, which put names and values between backticks.

import { h } from "./dom.js";

const QUOTED = /`([^`]*)`/g;

/**
 * Turns each part between backticks into a `code` element. All else stays text, including a backtick without a partner.
 * @param {string} message
 */
export function prose(message) {
  return message.split(QUOTED).map((piece, index) => (index % 2 === 0 ? piece : h("code.quoted", piece || '""')));
}

/**
 * Returns a message for a tooltip, which cannot hold elements.
 * @param {string} message
 */
export function plain(message) {
  return message.replace(QUOTED, "“$1”");
}

/**
 * Draws a message that stands out from the text around it.
 * @param {string} message
 */
export function drawHint(message) {
  return h("p.hint", ...prose(message));
}
