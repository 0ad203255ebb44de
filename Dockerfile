# The bundle is plain JavaScript, so one native build serves every target platform.
FROM --platform=$BUILDPLATFORM node:26-trixie-slim AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json LICENSE ./
COPY scripts scripts
COPY src src
RUN npm run build && cp LICENSE dist/ && chmod -R a+rX dist

# No shell, no package manager and no node_modules.
FROM gcr.io/distroless/nodejs26-debian13:nonroot
COPY --from=build /build/dist /app
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
# These are the settings of scripts/launch.ts, and a test keeps the two equal.
ENV MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=65536
ENTRYPOINT ["/nodejs/bin/node", "--max-semi-space-size=2", "--heap-growing-percent=15", "--no-parallel-scavenge", "--no-allocation-site-pretenuring", "--expose-gc", "/app/eks-node-labeler.js"]
