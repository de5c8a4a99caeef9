# As default, with limits and a timeout. The home is not kept.
extends: default
keepHome: false
limits: {timeout: 2h, memory: 8GiB, pids: 4096}
