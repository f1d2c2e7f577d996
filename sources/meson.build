sources_needs = [buffer_dep, pmu_dep]
sources_skeletons = []
if have_bpf
  sources_skeletons += custom_target('sampler', input: 'bpf/sampler.bpf.c', kwargs: bpf_skeleton)
endif
sources_lib = static_library('sources',
  sources_skeletons,
  'bpf/object.c',
  'bpf/pairing.c',
  'bpf/sampler.c',
  'live/attach.c',
  'live/attrs.c',
  'live/bpf.c',
  'live/cgroup_members.c',
  'live/counts.c',
  'live/dither.c',
  'live/fd_tables.c',
  'live/forks.c',
  'live/inheritance.c',
  'live/live.c',
  'live/process_tree.c',
  'live/read_rings.c',
  'live/ring.c',
  'live/stack_copy.c',
  'live/threads.c',
  'live/uprobes.c',
  'live/watch.c',
  'perf_record.c',
  'replay/counters.c',
  'replay/features.c',
  'replay/header.c',
  'replay/player.c',
  'replay/recording.c',
  'replay/saved_names.c',
  'replay/unwound_chain.c',
  'replay/window.c',
  c_args: libbpf_headers,
  dependencies: sources_needs)
sources_dep = declare_dependency(link_with: sources_lib, dependencies: sources_needs)
