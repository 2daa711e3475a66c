# Declared here, so that it is built as tools/margay.
margay_cli = executable('margay', cli_sources,
  include_directories: '../cli',
  implicit_include_directories: false,
  dependencies: [client_core, shared, cli11, cli_libraries],
  override_options: cold,
  install: true,
)
