executable('stallfs', 'stallfs.c', dependencies: [base_dep, dependency('fuse3')])

# The daemon's own objects, with inject.c in front of each call of calls.h.
wraps = []
foreach line : import('fs').read('calls.h').split('\n')
  if line.startswith('CALL(')
    wraps += '-Wl,--wrap=' + line.split('(')[1].split(',')[0]
  endif
endforeach
executable('oprofilefs', 'inject.c', objects: oprofilefs.extract_all_objects(recursive: false),
  dependencies: [profiler_dep, dependency('fuse3')], link_args: wraps)
