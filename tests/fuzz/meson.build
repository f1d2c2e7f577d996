# One line a target, sorted: tests/fuzz/NAME.c, and what it links with.
fuzzers = [
  ['call_frames', [worker_dep, unwind_dep]],
  ['decoder', legacy_dep],
  ['dwarf', worker_dep],
  ['event_name', pmu_dep],
  ['elf_file', [worker_dep, unwind_dep]],
  ['filter', pmu_dep],
  ['foresee', [cli_dep, dl]],
  ['go_table', [worker_dep, unwind_dep]],
  ['hotspot', [reader_dep, jit_dep]],
  ['index', [worker_dep, unwind_dep]],
  ['interpreter_memory', runtimes_dep],
  ['jit_answers', [reader_dep, jit_dep]],
  ['jit_map', symbols_dep],
  ['jitdump', symbols_dep],
  ['kallsyms', symbols_dep],
  ['locate_answer', elf_dep],
  ['pprof', report_dep],
  ['probe_offset', worker_dep],
  ['proc_files', proc_dep],
  ['python_memory', runtimes_dep],
  ['python_source', runtimes_dep],
  ['recording', sources_dep],
  ['ring_record', sources_dep],
  ['saved_settings', base_dep],
  ['setting_files', profiler_dep],
  ['symbol_name', worker_dep],
  ['thread_files', profiler_dep],
  ['trace_format', pmu_dep],
  ['v8', [reader_dep, jit_dep]],
  ['values', base_dep],
  ['x86_code', [worker_dep, unwind_dep]],
]

# Without libFuzzer they are still compiled, so that they keep up with what they test.
fuzz_lib = static_library('fuzz', 'fuzz.c', dependencies: base_dep)
foreach fuzzer : fuzzers
  if get_option('fuzz')
    executable(fuzzer[0], fuzzer[0] + '.c', link_whole: fuzz_lib,
      dependencies: [base_dep, fuzzer[1]], link_args: '-fsanitize=fuzzer')
  else
    static_library(fuzzer[0], fuzzer[0] + '.c', dependencies: [base_dep, fuzzer[1]])
  endif
endforeach
