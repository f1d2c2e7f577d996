# Indexes and unwinding. The libraries that parse ELF and DWARF go into the worker alone.
index_lib = static_library('index',
  'index.c',
  'index_name.c',
  'indexer.c',
  'job.c',
  'unwind.c',
  'unwind_machine.c',
  dependencies: base_dep)

worker_needs = [base_dep, dependency('libelf'), dependency('libdw'), dependency('liblzma'),
  dependency('libseccomp'), dependency('zlib'), cc.find_library('iberty'), dl]
# Zydis is loaded on demand. Without it, a uprobe on x86 can only be at a function's start.
has_zydis = cc.has_header_symbol('Zydis/Zydis.h', 'ZydisDecoderDecodeInstruction')
worker_lib = static_library('worker',
  'worker/build.c',
  'worker/cfi.c',
  'worker/confine.c',
  'worker/demangle.c',
  'worker/elf_file.c',
  'worker/find.c',
  'worker/frames.c',
  'worker/landmarks.c',
  'worker/lines.c',
  'worker/plt.c',
  'worker/probe_offset.c',
  'worker/ranges.c',
  'worker/rows.c',
  'worker/sort.c',
  'worker/subject.c',
  'worker/symtab.c',
  'worker/x86_decoder.c',
  c_args: has_zydis ? ['-DOP_HAVE_ZYDIS'] : [],
  dependencies: worker_needs)
worker_dep = declare_dependency(link_with: [worker_lib, index_lib], dependencies: worker_needs)
indexer = executable('oprofilefs-indexer', 'worker/main.c', dependencies: worker_dep,
  install: true, install_dir: libexec_dir)
index_dep = declare_dependency(link_with: index_lib, dependencies: base_dep)

symbols_lib = static_library('symbols',
  'adopt.c',
  'cgroup.c',
  'cgroup_paths.c',
  'claim.c',
  'errand.c',
  'file.c',
  'image.c',
  'jit.c',
  'jitmap.c',
  'kallsyms.c',
  'kernel.c',
  'kernel_query.c',
  'naming.c',
  'notice.c',
  'part.c',
  'pin.c',
  'place.c',
  'pool.c',
  'proc.c',
  'process.c',
  'quota.c',
  'region.c',
  'search.c',
  'space.c',
  'symbols.c',
  'tasks.c',
  'trace.c',
  dependencies: base_dep)
symbols_dep = declare_dependency(link_with: symbols_lib, dependencies: index_dep)
