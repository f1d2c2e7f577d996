# The libraries that parse ELF and DWARF go into the worker alone.
elf_lib = static_library('elf',
  'answer_pool.c',
  'arch.c',
  'find_symbols.c',
  'index.c',
  'index_locate.c',
  'index_lookup.c',
  'worker_client.c',
  'worker_spawn.c',
  dependencies: base_dep)

worker_needs = [base_dep, dependency('libelf'), dependency('libzstd'), dependency('liblzma'),
  dependency('libseccomp'), dependency('zlib'), cc.find_library('iberty'), dl]
# Zydis is loaded at run time. Without it, a uprobe on x86 can only be at a function's start, and no
# unwind rules are derived from instructions.
has_zydis = cc.has_header_symbol('Zydis/Zydis.h', 'ZydisDecoderDecodeInstruction')
# libdeflate unpacks DWARF in a third of zlib's time.
deflate = dependency('libdeflate', required: false)
worker_needs += deflate
worker_lib = static_library('worker',
  'worker/build.c',
  'worker/call_sites.c',
  'worker/callee_extent.c',
  'worker/cfi.c',
  'worker/demangle.c',
  'worker/dwarf/abbrevs.c',
  'worker/dwarf/census.c',
  'worker/dwarf/function.c',
  'worker/dwarf/line_table.c',
  'worker/dwarf/locate.c',
  'worker/dwarf/ranges.c',
  'worker/dwarf/sections.c',
  'worker/dwarf/supplements.c',
  'worker/dwarf/unit.c',
  'worker/eh_frame.c',
  'worker/elf_file.c',
  'worker/extent.c',
  'worker/find_function.c',
  'worker/find_symbols.c',
  'worker/go_frames.c',
  'worker/go_table.c',
  'worker/index_writer.c',
  'worker/input.c',
  'worker/landing.c',
  'worker/locations.c',
  'worker/name_hashes.c',
  'worker/namesakes.c',
  'worker/plt.c',
  'worker/probe_offset.c',
  'worker/sandbox.c',
  'worker/special_frames.c',
  'worker/symbol_ranges.c',
  'worker/symtab.c',
  'worker/unwind_table.c',
  'worker/usual_cfi.c',
  'worker/x86_decoder.c',
  'worker/x86_frames.c',
  'worker/x86_functions.c',
  'worker/x86_listing.c',
  'worker/x86_usual.c',
  c_args: [has_zydis ? ['-DOP_HAVE_ZYDIS'] : [], deflate.found() ? ['-DOP_HAVE_LIBDEFLATE'] : []],
  dependencies: worker_needs)
worker_dep = declare_dependency(link_with: [worker_lib, elf_lib], dependencies: worker_needs)
indexer = executable('oprofilefs-indexer', 'worker/main.c', dependencies: worker_dep,
  install: true, install_dir: libexec_dir)
elf_dep = declare_dependency(link_with: elf_lib, dependencies: base_dep)

# Without libdebuginfod, nothing is downloaded.
debuginfod = dependency('libdebuginfod', required: false)
if debuginfod.found()
  executable('oprofilefs-debuginfod', 'debuginfod_main.c', dependencies: [elf_dep, debuginfod],
    install: true, install_dir: libexec_dir)
endif
