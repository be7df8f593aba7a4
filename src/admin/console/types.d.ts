// The JSON form of the parts of proto/fleetgate/admin/v1 that the console reads. A reply always has every field.

export interface Methods {
  GetStatus: { request: Record<string, never>; reply: Status };
  SearchRoutes: {
    request: { query: string; fleet: string; offset: number; limit: number; aroundId: string };
    reply: FoundRoutes;
  };
  ListWarnings: { request: Record<string, never>; reply: { warnings: Warning[] } };
  GetTraffic: { request: { resources?: Resource[]; onlyTroubled?: boolean; withPeriods: boolean }; reply: Traffic };
  ListRevisions: { request: { fleet: string; withEffects: boolean }; reply: { revisions: Revision[]; total: number } };
  Explain: { request: ExplainRequest; reply: Explanation };
}

export interface Status {
  fleets: Fleet[];
  envoys: Envoy[];
  refusals: Refusal[];
  unreadableFiles: { file: string; line: number; message: string; servesOlderForm: boolean }[];
  missingFleets: { id: string; deletedAt: string; isDirectoryEmpty: boolean }[];
  turnedAway: { address: string; fleet: string; reason: string; message: string }[];
  rollouts: Rollout[];
  storeFaults: string[];
  revision: string;
  serverVersion: string;
  takeovers: Takeover[];
  isOneReplica: boolean;
  replicas: Replica[];
}

export interface Takeover {
  winner: Resource;
  loser: Resource;
  fleet: string;
  time: string;
  message: string;
}

export interface Replica {
  name: string;
  version: string;
  envoys: number;
  error: string;
}

export interface Warning {
  resource: Resource | null;
  message: string;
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
  deploymentFault: string;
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
  replica: string;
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
  isPartial: boolean;
}

export interface FoundRoutes {
  routes: FoundRoute[];
  total: number;
  offset: number;
}

export interface FoundRoute {
  fleet: string;
  port: number;
  host: string;
  rule: Rule;
  example: ExplainRequest | null;
  id: string;
  refusal: string;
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
  shadowedTotal: number;
  problems: string[];
  live: { traffic: Traffic | null; problems: string[] } | null;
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

export interface Traffic {
  routes: RouteTraffic[];
  windowSeconds: number;
  periodSeconds: number;
  now: number;
  gaps: string[];
}

export interface RouteTraffic {
  fleet: string;
  resource: Resource | null;
  requests: number;
  errors: number;
  requestsPerSecond: number;
  p50Millis: number;
  p99Millis: number;
  isFailing: boolean;
  causes: Cause[];
  backends: BackendHealth[];
  problems: string[];
  periods: Period[];
  recentRequests: number;
  recentFailures: number;
}

export interface Period {
  start: number;
  requests: number;
  errors: number;
  p99Millis: number;
}

export interface Cause {
  text: string;
  backend: string;
  status: number;
  requests: number;
  lastSeen: number;
}

export interface BackendHealth {
  address: string;
  ready: number | null;
  unhealthy: number | null;
  ejected: number | null;
  requests: number;
  errors: number;
}
