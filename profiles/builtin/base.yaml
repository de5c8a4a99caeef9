# What every profile starts from.
agent: claude
engine: auto
keepHome: true
workspace: {maxCopySize: 1GiB}
limits: {pids: 16384, disk: 64GiB, log: 256MiB}
