prefix = get_option('prefix')
datadir = get_option('datadir')

install_data('opfs.bash', rename: 'opfs', install_mode: 'rw-r--r--',
  install_dir: datadir / 'bash-completion/completions')
install_data('../LICENSE', '../README.md', install_dir: datadir / 'doc/oprofilefs')
install_subdir('../docs', install_dir: datadir / 'doc/oprofilefs')

# mount(8) looks for its helpers in /sbin alone.
if prefix == '/usr/local'
  install_symlink('mount.oprofilefs', install_dir: '/sbin',
    pointing_to: prefix / get_option('sbindir') / 'mount.oprofilefs')
endif

unit_dir = get_option('unit_dir')
configure_file(input: 'oprofilefs.service.in', output: 'oprofilefs.service',
  configuration: { 'bindir': prefix / get_option('bindir') },
  install_dir: unit_dir == '' ? 'lib/systemd/system' : unit_dir)

scdoc = find_program('scdoc', required: get_option('man'), native: true)
if scdoc.found()
  foreach page : ['mount.oprofilefs.8', 'opfs.1', 'oprofilefs.1', 'oprofilefs.conf.5']
    custom_target(page, input: 'man' / page + '.scd', output: page, command: scdoc,
      feed: true, capture: true,
      install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
  endforeach
endif
