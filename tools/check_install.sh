#!/usr/bin/env bash
# Installs Lampyr as a user would, from a wheel and from git, and runs the demo away from the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH

python3 -m venv env
env/bin/pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
printf 'a,b\n1,2\n3,4\n' > table.csv
for source in dist/*.whl "git+file://$checkout"; do
    env/bin/pip install --quiet "$source"
    env/bin/lampyr demo | grep "NEW: mode"
    env/bin/lampyr analyze table.csv --html page.html > /dev/null
    env/bin/pip uninstall --quiet --yes lampyr
done
