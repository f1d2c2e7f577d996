project('oprofilefs', 'c',
  version: '1.0.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
libexec_dir = get_option('prefix') / get_option('libexecdir') / 'oprofilefs'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DOP_VERSION="@0@"'.format(meson.project_version()),
  '-DOP_LIBEXEC_DIR="@0@"'.format(libexec_dir),
  cc.get_supported_arguments(
    '-Wconversion', '-Wshadow', '-Wformat=2', '-Wundef', '-Wvla', '-Wwrite-strings',
    '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wimplicit-fallthrough', '-Wpointer-arith',
    '-Wno-missing-field-initializers', '-fstack-protector-strong', '-fstack-clash-protection'),
  language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

top = include_directories('.')
threads = dependency('threads')
dl = cc.find_library('dl', required: false)

subdir('sources/bpf')

# Each folder defines NAME_dep, and may use only those before it.
subdir('base')
subdir('proc')
subdir('buffer')
subdir('pmu')
subdir('sources')
subdir('elf')
subdir('unwind')
subdir('symbols')
subdir('runtimes')
subdir('tasks')
subdir('profile')
subdir('report')
subdir('profiler')
subdir('fs')
subdir('cli')
subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
