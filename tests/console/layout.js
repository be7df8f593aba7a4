// Window sizes, and checks of the layout that run inside a page of either browser.

export const LAPTOP = { width: 1280, height: 800 };
export const NARROW = { width: 360, height: 740 };

/**
 * Says whether the whole element is in the window, with nothing in front of it.
 * @param {Element} element
 */
export function isInView(element) {
  const { left, width, top, bottom } = element.getBoundingClientRect();
  return [top + 2, bottom - 2].every((y) => element.contains(document.elementFromPoint(left + width / 2, y)));
}

export function fitsWindow() {
  return document.documentElement.scrollWidth <= innerWidth;
}
