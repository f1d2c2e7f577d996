# usage: scenes.rb MS: spends that CPU time in each of Ruby's ways to run code.
require "zlib"

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :float_millisecond)

def spin
  finish = now + ARGV[0].to_i
  while now < finish
    i = 0
    i += 1 while i < 20_000
  end
end

module App
  module Loud
    def parse = super
  end

  module Checks
    def check = ("ab" =~ /b/; [1].each { [2].each { spin } })
  end

  class Parser
    prepend Loud
    include Checks
    def self.load = new.parse
    def parse = check
  end

  # It gets its name after other variables, of which one looks like a name.
  Point = Class.new do
    @label = "Wrong".freeze
    def norm = spin
  end
end

def nameless = Class.new { def run = spin }.new.run
def chain = [1].each { spin }.each { spin }

def in_thread = spin
def in_fiber = spin
def in_ractor = (i = 0; i += 1 while i < 3_000_000)
def in_child = spin
def in_callback = spin
def descend(depth) = depth > 0 ? descend(depth - 1) : spin
def größe = 计算
def 计算 = spin

# The thread has given up the VM's lock while it does this.
def compress
  finish = now + ARGV[0].to_i
  bytes = Random.bytes(200_000)
  Zlib::Deflate.deflate(bytes) while now < finish
end

def read_random
  finish = now + ARGV[0].to_i
  Random.urandom(100_000) while now < finish
end

def leaf_0 = (i = 0; i += 1 while i < 20_000)
def leaf_1 = (i = 0; i += 1 while i < 20_000)

# Each block is soon freed. Its line tells which leaf it calls.
def generate
  finish = now + 3 * ARGV[0].to_i
  n = 0
  while now < finish
    eval("proc { leaf_#{n} }", nil, "(eval)", n + 1).call
    GC.start(full_mark: false) if rand(20) == 0
    n = 1 - n
  end
end

# The line of its last call lies past the first block of its table.
eval("def long\n#{"now if ARGV.empty?\n" * 300}spin\nend", nil, "long.rb", 1)

def main
  Warning[:experimental] = false
  App::Parser.load
  App::Point.new.norm
  nameless
  chain
  -> { spin }.call # closure line
  [Thread.new { in_thread }, Thread.new { compress }].each(&:join)
  Fiber.new { in_fiber }.resume
  Zlib::Inflate.inflate(Zlib.deflate("x" * 20_000)) { in_callback }
  long
  descend(50)
  größe
  read_random
  generate
  Process.wait(fork { in_child })
  Ractor.new { in_ractor }.then { |ractor| ractor.respond_to?(:join) ? ractor.join : ractor.take }
end

8.times { spin } # while the walker is loaded
main
