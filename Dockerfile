# Without the scripts, `npm ci` does not try to build, and its layers last until a dependency changes.
FROM node:24-slim AS manifest
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm pkg delete scripts files

# The full image has the compilers that better-sqlite3 needs where no binary can be fetched.
FROM node:24 AS dependencies
WORKDIR /app
COPY --from=manifest /app ./
RUN JOBS=max npm ci --omit=dev --no-audit --no-fund \
  && cd node_modules/better-sqlite3 \
  && rm -rf deps src build/Release/obj build/Release/obj.target build/Release/*.a

FROM node:24-slim AS build
WORKDIR /app
COPY --from=manifest /app ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && chmod +x dist/cli/main.js

FROM node:24-slim
ENV NODE_ENV=production
WORKDIR /app
RUN ln -s /app/dist/cli/main.js /usr/local/bin/sluice
COPY --from=dependencies /app/node_modules node_modules
COPY package.json LICENSE ./
COPY --from=build /app/dist dist
USER 1000:1000
EXPOSE 8080
ENTRYPOINT ["sluice"]
CMD ["--help"]
