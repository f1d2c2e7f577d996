jit_needs = [runtimes_dep, unwind_dep]
jit_walker = not have_bpf ? [] : custom_target('jit_walker',
  input: 'jit_walker.bpf.c', kwargs: bpf_skeleton)
jit_lib = static_library('jit', jit_walker,
  'capture.c',
  'child.c',
  'exchange.c',
  'kinds.c',
  'readers.c',
  'step.c',
  dependencies: jit_needs)
jit_dep = declare_dependency(link_with: jit_lib, dependencies: jit_needs)

# What decodes a target's memory goes into the reader alone.
reader_lib = static_library('reader',
  '../hotspot/classes.c',
  '../hotspot/code_cache.c',
  '../hotspot/continuations.c',
  '../hotspot/counters.c',
  '../hotspot/frozen.c',
  '../hotspot/hotspot.c',
  '../hotspot/interpreter.c',
  '../hotspot/layout.c',
  '../hotspot/methods.c',
  '../hotspot/names.c',
  '../hotspot/sites.c',
  '../hotspot/stubs.c',
  '../hotspot/walk.c',
  '../hotspot/x86.c',
  '../v8/builtins.c',
  '../v8/code.c',
  '../v8/collections.c',
  '../v8/functions.c',
  '../v8/heap.c',
  '../v8/layout.c',
  '../v8/maglev.c',
  '../v8/positions.c',
  '../v8/scripts.c',
  '../v8/spans.c',
  '../v8/v8.c',
  '../v8/walk.c',
  '../v8/x86.c',
  'worker/answers.c',
  'worker/exports.c',
  'worker/memory.c',
  dependencies: worker_dep)
reader_dep = declare_dependency(link_with: reader_lib, dependencies: worker_dep)
executable('oprofilefs-reader', 'worker/main.c', dependencies: reader_dep,
  install: true, install_dir: libexec_dir)
