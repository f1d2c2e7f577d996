# What the front end, its uploader and the mount helper share.
tools_lib = static_library('tools',
  'opfs/cli.c',
  'opfs/process.c',
  c_args: '-DOP_BIN_DIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
  dependencies: base_dep)
tools_dep = declare_dependency(link_with: tools_lib, dependencies: base_dep)

subdir('legacy')

opfs = executable('opfs',
  'opfs/decode.c',
  'opfs/legacy.c',
  'opfs/legacy_kernel.c',
  'opfs/main.c',
  dependencies: [tools_dep, legacy_dep],
  install: true)

executable('mount.oprofilefs', 'mount_helper.c',
  dependencies: tools_dep,
  install: true,
  install_dir: get_option('sbindir'))
