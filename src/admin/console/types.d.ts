// The JSON form of the parts of proto/fleetgate/admin/v1 that the console reads. A reply always has every field.

export interface Methods {
  GetStatus: { request: Record<string, never>; reply: Status };
  SearchRoutes: { request: { query: string; fleet: string; offset: number; limit: number }; reply: FoundRoutes };
  ListRevisions: { request: { fleet: string; withEffects: boolean }; reply: { revisions: Revision[]; total: number } };
  Explain: { request: ExplainRequest; reply: Explanation };
}

export interface Status {
  fleets: Fleet[];
  envoys: Envoy[];
  refusals: Refusal[];
  unreadableFiles: { file: string; line: number; message: string }[];
  missingFleets: { id: string; deletedAt: string; isDirectoryEmpty: boolean }[];
  turnedAway: { address: string; fleet: string; reason: string; message: string }[];
  rollouts: Rollout[];
  storeFaults: string[];
  revision: string;
  serverVersion: string;
}

export interface Rollout extends Resource {
  fleet: string;
  isRolledBack: boolean;
  message: string;
}

export interface Revision extends Resource {
  revision: string;
  fleet: string;
  time: string;
  outcome: string;
  message: string;
  author: string;
  file: string;
  effect: string[];
}

export interface Fleet {
  id: string;
  version: string;
  ports: number[];
  routes: number;
  clusters: number;
  connectedEnvoys: number;
  syncedEnvoys: number;
  hint: string;
  urls: string[];
  certificates: { secret: string; expires: string; expiresSoon: boolean }[];
  tunnels: Tunnel[];
}

export interface Tunnel {
  hub: string;
  site: string;
  address: string;
  upstreams: string[];
  hubEnvoys: number;
  siteEnvoys: number;
  openEnvoys: number;
}

export interface Envoy {
  id: string;
  fleet: string;
  address: string;
  protocol: string;
  envoyVersion: string;
  connectedAt: string;
  state: string;
  subscriptions: { type: string; error: string }[];
  authentication: string;
  lacksTunnel: boolean;
  tunnelState: string;
}

export interface Resource {
  kind: string;
  namespace: string;
  name: string;
}

export interface Refusal extends Resource {
  fleet: string;
  reason: string;
  message: string;
  servesOlderForm: boolean;
}

export interface FoundRoutes {
  routes: FoundRoute[];
  total: number;
}

export interface FoundRoute {
  fleet: string;
  port: number;
  host: string;
  rule: Rule;
  example: ExplainRequest | null;
}

export interface Rule {
  resource: Resource | null;
  source: { field: string; file: string; line: number } | null;
  methods: string[];
  path: { kind: string; text: string } | null;
  headers: Condition[];
  queries: Condition[];
  action: Action | null;
  policies: Policy[];
}

export interface Condition {
  name: string;
  kind: string;
  value: string;
  isNegated: boolean;
}

export interface Action {
  kind: string;
  summary: string;
  status: number;
  upstreams: Upstream[];
}

export interface Upstream {
  address: string;
  weight: number;
  host: string;
  via: string;
}

export interface Policy {
  kind: string;
  summary: string;
  source: string;
}

export interface ExplainRequest {
  fleet: string;
  method: string;
  url: string;
  headers: string[];
}

export interface Explanation {
  resource: Resource | null;
  fleet: string;
  whyFleet: string;
  host: string;
  rule: Rule | null;
  path: string;
  outcome: string;
  status: number;
  location: string;
  upstreams: Delivery[];
  policies: Policy[];
  shadowed: Candidate[];
  misses: Candidate[];
  notes: string[];
}

export interface Delivery {
  upstream: Upstream;
  path: string;
}

export interface Candidate {
  fleet: string;
  host: string;
  rule: Rule | null;
  why: string;
}
