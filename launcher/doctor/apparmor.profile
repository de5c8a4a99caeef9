# Lets agentbox create the user namespace of a box, which Ubuntu 23.10 and later
# deny to programs without a profile. It changes nothing for any other program,
# and seccomp keeps what runs in a box from creating namespaces.

abi <abi/4.0>,
include <tunables/global>

profile agentbox "/usr/local/bin/agentbox" flags=(unconfined) {
  userns,

  include if exists <local/agentbox>
}
