legacy_lib = static_library('legacy', 'decoder.c', 'kernel.c', dependencies: base_dep)
legacy_dep = declare_dependency(link_with: legacy_lib, dependencies: base_dep)

# `opfs legacy` gives this directory to OProfile's tools as their own.
legacy_dir = libexec_dir / 'legacy'

# It is loaded into a program that has no sanitizer's runtime.
shared_module('dcookie', 'dcookie.c',
  name_prefix: '',
  include_directories: top,
  dependencies: cc.find_library('dl', required: false),
  c_args: cc.get_supported_arguments('-fno-sanitize-coverage=inline-8bit-counters,pc-table'),
  override_options: 'b_sanitize=none',
  install: true,
  install_dir: legacy_dir)

foreach name : ['grep', 'op-check-perfevents', 'ophelp', 'oprofiled']
  configure_file(input: 'stand-in.sh', output: name, copy: true, install_dir: legacy_dir)
endforeach

subdir('x86-64/generic')
