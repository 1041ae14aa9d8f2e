version: "2"

linters:
  default: standard
  enable:
    - asasalint
    - asciicheck
    - bidichk
    - bodyclose
    - copyloopvar
    - dupl
    - dupword
    - durationcheck
    - errorlint
    - funlen
    - gosec
    - misspell
    - modernize
    - nolintlint
    - promlinter
    - testableexamples
    - unconvert
    - usestdlibvars
    - wastedassign
    - whitespace
  settings:
    funlen:
      lines: 80
      statements: -1
    gosec:
      excludes:
        - G104 # errcheck reports the same
        - G115 # reports every conversion of a length
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      checks: [all, -QF1008]
  exclusions:
    presets:
      - common-false-positives
      - std-error-handling
    rules:
      # Tests run programs, use made-up keys and seeds, and hold long tables.
      - path: (^test/|_test\.go$)
        linters: [bodyclose, dupword, funlen, gosec]

formatters:
  enable:
    - gci
    - gofumpt
  settings:
    gci:
      sections: [standard, default, localmodule]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
