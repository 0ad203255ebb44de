import { reuseControlPlanes } from "../../sandbox/kube/pool.ts";

reuseControlPlanes();
