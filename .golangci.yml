version: "2"
run:
  build-tags: [peers]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, nilerr, revive, unconvert, unparam, usetesting]
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-return
        - name: receiver-naming
        - name: var-naming
    staticcheck:
      dot-import-whitelist: [github.com/waypost-bus/waypost/internal/testbus]
      checks: [all, -ST1003, -ST1020, -ST1021, -ST1022, -QF1008]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [goimports]
  settings:
    goimports:
      local-prefixes: [github.com/waypost-bus]
