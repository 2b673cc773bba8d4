// Every entry leads here until the package is built: see scripts/write-entries.mjs. Node.js checks the names that a
// program imports before it runs any module, so a `throw` would never be reached. A failed import is reported first.
import 'Heddle was not built, because it was installed from git with --ignore-scripts. Install it without that flag, or from tarballs, as its README shows.';
