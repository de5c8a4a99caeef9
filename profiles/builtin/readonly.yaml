# A read-only workspace, and the model API only.
extends: strict
readOnlyWorkspace: true
