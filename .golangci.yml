version: "2"
run:
  build-tags: [full, gpu, soak]
  allow-parallel-runners: true
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
