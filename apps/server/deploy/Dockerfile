# An image of `heddle serve`. Build it at the root of a clone: docker build -f apps/server/deploy/Dockerfile .
# No test has built it. See docs/replicas.md.
FROM node:22-slim AS build
WORKDIR /source
COPY . .
RUN npm run tarballs
# The bytecode in the packages suits the Node.js that built them, so both stages start from one image.
WORKDIR /app
RUN npm init --yes && npm install --omit=dev --ignore-scripts /source/tarballs/*.tgz

FROM node:22-slim
COPY --from=build /app/node_modules /app/node_modules
USER 1000
EXPOSE 8080
# Node.js is the first process, so that SIGTERM reaches it.
ENTRYPOINT ["node", "/app/node_modules/@heddle/cli/bin/heddle.js", "serve", "--host=0.0.0.0", "--port=8080"]
CMD ["/mnt/models"]
