symbols_needs = [proc_dep, elf_dep]
symbols_lib = static_library('symbols',
  'async.c',
  'debug_file.c',
  'file.c',
  'file_index.c',
  'image.c',
  'image_open.c',
  'kernel/bpf_lookup.c',
  'kernel/kallsyms.c',
  'kernel/kernel.c',
  'perf_map.c',
  'perf_map_table.c',
  'pin.c',
  'quota.c',
  'symbolize.c',
  'symbolizer.c',
  dependencies: symbols_needs)
symbols_dep = declare_dependency(link_with: symbols_lib, dependencies: symbols_needs)
