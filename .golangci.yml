version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - wastedassign
  settings:
    errorlint:
      errorf: false # %v is how a cause is deliberately kept out of the chain
    forbidigo:
      forbid:
        - pattern: ^[tb]\.Skip(f|Now)?$
          msg: use rig.Need, which fails in CI
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - linters: [errcheck]
        text: 'Error return value of `(.*\.Close(Write)?|os\.Remove(All)?|fmt\.Fprint(f|ln)?)` is not checked'
      - linters: [forbidigo]
        path: integration/rig/need.go
      - linters: [staticcheck]
        text: ST1005 # errors are shown to people, and may end in a command or start with a name

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
