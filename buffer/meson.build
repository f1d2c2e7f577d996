buffer_lib = static_library('buffer',
  'cpu_buffer.c',
  'entry_codec.c',
  'event_buffer.c',
  'merge.c',
  dependencies: base_dep)
buffer_dep = declare_dependency(link_with: buffer_lib, dependencies: base_dep)
