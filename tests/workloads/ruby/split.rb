# usage: split.rb MS [READY]: as python/split.py.

def hot(count)
  total = 0
  while (count -= 1) > 0
    total += count * count % 7 + count * count % 5 # hot line
  end
end

def warm(count)
  total = 0
  while (count -= 1) > 0
    total += count * count % 7 + count * count % 5
  end
end

def cold(count)
  total = 0
  while (count -= 1) > 0
    total += count * count % 7 + count * count % 5
  end
end

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def main
  spent = { hot: 0, warm: 0, cold: 0 }
  File.write(ARGV[1], "") if ARGV[1]
  while spent.values.sum < ARGV[0].to_i / 1000.0
    [[:hot, 6], [:warm, 3], [:cold, 1]] => parts
    while (part, times = parts.shift; part)
      began = now
      send(part, 25_000 * times)
      spent[part] += now - began
    end
  end
  File.write(ENV.fetch("WORKLOAD_TIMES", File::NULL),
             spent.map { |part, cpu| "#{part} #{cpu} #{cpu}\n" }.join, mode: "a")
end

main
