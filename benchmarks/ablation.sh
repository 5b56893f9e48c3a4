#!/usr/bin/env bash
# The default without each of its parts, on the proving ground. Arguments go to prove.py, such as --tasks and --seeds.
set -euo pipefail
prove() { python "$(dirname "$0")/prove.py" "$@"; }

prove 'constants={"enough": 0}' --label "never shortened" "$@" >/dev/null
prove 'constants={"within_episodes": False}' --label "no caps" "$@" >/dev/null
prove 'constants={"refits": 0}' --label "no refit" "$@" >/dev/null
prove 'constants={"stale_ratio": 1e99}' --label "no rescaling" "$@" >/dev/null
prove rollout=512 --label "rollout 512" "$@" >/dev/null
prove reuse=1 --label "no reuse" "$@" >/dev/null
prove gamma=0.99 order=1 --label "Taylor order 1" "$@" >/dev/null
prove "$@" --also "never shortened" "no caps" "no refit" "no rescaling" "rollout 512" "no reuse" "Taylor order 1"
