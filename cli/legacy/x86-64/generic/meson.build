foreach name : ['events', 'unit_masks']
  configure_file(input: name, output: name, copy: true,
    install_dir: legacy_dir / 'x86-64' / 'generic')
endforeach
