import { fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Starts an empty Verdaccio on loopback, and gives an environment in which npm knows no other registry or login. */
export async function startRegistry(folder) {
  const server = fork(new URL('./verdaccio.js', import.meta.url), [folder], { execArgv: [] });
  const exited = once(server, 'exit');
  const [port] = await Promise.race([
    once(server, 'message'),
    exited.then(([code]) => Promise.reject(new Error(`Verdaccio exited with ${code} before it listened.`))),
  ]);
  const url = `http://127.0.0.1:${port}/`;
  const npmrc = join(folder, 'npmrc');
  // Anyone may publish here, but npm will not try without some token.
  writeFileSync(npmrc, `registry=${url}\n@heddle:registry=${url}\n//127.0.0.1:${port}/:_authToken=anonymous\n`);
  const inherited = Object.entries(process.env).filter(([name]) => !/^(npm_|git_|node_auth)|_proxy$/i.test(name));
  return {
    env: {
      ...Object.fromEntries(inherited),
      npm_config_registry: url,
      npm_config_userconfig: npmrc,
      npm_config_globalconfig: join(folder, 'no-npmrc'),
      npm_config_cache: join(folder, 'cache'),
      npm_config_update_notifier: 'false',
      npm_config_audit: 'false',
    },
    /** The published manifests of a package, by version. */
    async versions(name) {
      const response = await fetch(url + name);
      return response.status === 404 ? {} : (await response.json()).versions;
    },
    async stop() {
      server.kill();
      await exited;
    },
  };
}
