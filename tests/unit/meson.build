cmocka = dependency('cmocka')

# One line a test, sorted: tests/unit/NAME.c, and the folder that it tests.
unit_tests = [
  ['decoder', legacy_dep],
  ['legacy_kernel', legacy_dep],
  ['record', pmu_dep],
]
foreach unit : unit_tests
  test(unit[0], executable(unit[0], unit[0] + '.c', dependencies: [cmocka, unit[1]]), timeout: 120)
endforeach
