# By suffix, since people keep keys and sockets beside these files.
shipped = run_command('find', '.', '-name', '*.yaml', '-o', '-name', '*.yml', '-o', '-name', '*.json', check: true)
install_data(shipped.stdout().strip().split('\n'), install_dir: shared_data / 'config', preserve_path: true)
