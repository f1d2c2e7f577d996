# What the front end, its uploader and the mount helper share.
cli_lib = static_library('cli',
  'opfs/ancestor.c',
  'opfs/cleanup.c',
  'opfs/cli.c',
  'opfs/disk.c',
  'opfs/event_list.c',
  'opfs/files.c',
  'opfs/foresee.c',
  'opfs/instance.c',
  'opfs/options.c',
  'opfs/perf_file.c',
  'opfs/private_mount.c',
  'opfs/process.c',
  'opfs/reports.c',
  'opfs/sample_files.c',
  'opfs/settings.c',
  'opfs/signals.c',
  'opfs/watchdog.c',
  c_args: '-DOP_BIN_DIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
  dependencies: base_dep)
cli_dep = declare_dependency(link_with: cli_lib, dependencies: base_dep)

subdir('legacy')

opfs = executable('opfs',
  'legacy/command.c',
  'legacy/decode.c',
  'legacy/vmlinux.c',
  'opfs/check.c',
  'opfs/check_hardware.c',
  'opfs/check_software.c',
  'opfs/check_trial.c',
  'opfs/child.c',
  'opfs/config.c',
  'opfs/counts.c',
  'opfs/list.c',
  'opfs/main.c',
  'opfs/measure.c',
  'opfs/outputs.c',
  'opfs/privileges.c',
  'opfs/progress.c',
  'opfs/repeat.c',
  'opfs/run_stat.c',
  'opfs/save_load.c',
  'opfs/share.c',
  'opfs/stacks.c',
  dependencies: [cli_dep, legacy_dep, dl, cc.find_library('m')],
  install: true)

push_libraries = [dependency('libcurl', version: '>= 7.66'), dependency('zlib')]
push_lib = static_library('push',
  'push/archive.c',
  'push/counters.c',
  'push/pprof.c',
  'push/request.c',
  'push/series.c',
  'push/split.c',
  'push/uploader.c',
  dependencies: [cli_dep, push_libraries])
push_dep = declare_dependency(link_with: push_lib, dependencies: [cli_dep, push_libraries])

executable('opfs-push', 'push/main.c', 'push/session.c',
  dependencies: push_dep,
  install: true,
  install_dir: libexec_dir)

executable('opfs-report', 'report/main.c', 'report/recording.c',
  dependencies: [cli_dep, report_dep],
  install: true,
  install_dir: libexec_dir)

executable('mount.oprofilefs', 'mount_helper.c',
  dependencies: cli_dep,
  install: true,
  install_dir: get_option('sbindir'))
