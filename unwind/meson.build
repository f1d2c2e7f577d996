unwind_lib = static_library('unwind',
  'cut.c',
  'go_stacks.c',
  'native.c',
  'passed_caller.c',
  'pushes.c',
  'skid.c',
  'step.c',
  'unwinder.c',
  'usual.c',
  dependencies: elf_dep)
unwind_dep = declare_dependency(link_with: unwind_lib, dependencies: elf_dep)
