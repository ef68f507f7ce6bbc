// Runs the real rings, gate by gate, breaks them in every way that the sieve must catch, and lets them recover.
`timescale 1ps / 1ps

module rings_bench;
  `include "axi_master.svh"

  ringlock_block #(.CyclesPerSampleInBench(2)) block (.*);

  `define GATE(n) block.bank[n].ring.gate

  // Each pull is slower than the ring's own pace, as it must be for the ring to follow.
  logic in_step = 1'b0, slipping = 1'b0;
  always #5000 in_step = !in_step;  // Two periods in every sample.
  always #5050 slipping = !slipping;  // Two periods in all but one sample in 50.
  always @(block.bank[7].ring.ring_clock) `GATE(0).pull = block.bank[7].ring.ring_clock;
  always @(in_step) `GATE(1).pull = in_step;
  always @(slipping) `GATE(2).pull = slipping;

  task automatic check_alarms(input string what, input int lsb, input logic [Rings-1:0] wanted);
    read(RegAlarms);
    check(what, word[lsb+:Rings], wanted);
  endtask

  task automatic check_passing(input string what, input logic [Rings-1:0] wanted);
    read(RegHealth);
    check(what, word[HealthPassingLsb+:Rings], wanted);
  endtask

  task automatic await_window;
    @(posedge block.core.measured);
    repeat (4) @(posedge clk_i);
  endtask

  task automatic await_samples(input int samples);
    repeat (samples) @(posedge block.core.sieve.sample_end);
  endtask

  // A ring that is left out adds nothing to the order.
  always @(posedge clk_i) begin
    if (block.core.sieve.sample_end && block.core.enough_rings) begin : mixing
      logic [Rings-1:0] passing;
      passing = block.core.passing;
      @(negedge clk_i) if (block.core.samples & ~passing) $fatal(1, "a failing ring was mixed in");
    end
  end

  initial begin
    int count, expected;
    reset();
    write(RegList, 0);
    start_round(1, 0, 0);
    check_outcome("no round before the start-up test", OutcomeTooFewRings);

    await_window();
    check_passing("every ring passes", 8'hff);
    read(RegWindowCycles);
    expected = word * 10_000 / (2 * 150);
    for (int n = 0; n < Rings; n++) begin
      read(RegCount + 4 * n);
      count = word;
      check("a ring's count follows its length", (count * (ShortestRing + 2 * n) * 50 + expected / 2) / expected, 50);
      write(RegLowLimit + 4 * n, count * 95 / 100);
      write(RegHighLimit + 4 * n, count * 105 / 100);
    end

    `GATE(1).pulled = 1'b1;
    `GATE(2).pulled = 1'b1;
    `GATE(3).stuck = 1'b1;
    `GATE(5).extra_delay = 400;
    await_samples(RepetitionCutoff + 4);
    check_passing("stuck and clocked rings are left out within the window", 8'b1111_0101);
    // Late in this window, so that the two rings are in step for all of the next.
    await_samples(800);
    `GATE(0).pulled = 1'b1;
    await_window();
    check_alarms("stuck and clocked rings repeat", AlarmsRepetitionLsb, 8'b0000_1010);
    check_alarms("a biased ring fails the proportion test", AlarmsProportionLsb, 8'b0000_1110);
    check_alarms("a drifting ring is off its frequency", AlarmsFrequencyLsb, 8'b0010_1110);
    start_round(1, 0, 0);
    check_outcome("four rings order a round", OutcomeOrdered);

    await_samples(980);
    {`GATE(1).pulled, `GATE(2).pulled, `GATE(3).stuck} = '0;
    `GATE(5).extra_delay = 0;
    await_window();
    `GATE(0).pulled = 1'b0;
    check_alarms("two rings in step are locked", AlarmsLockedLsb, 8'b1000_0001);
    start_round(1, 0, 0);
    check_outcome("two rings order none", OutcomeTooFewRings);

    await_window();
    check_passing("every ring recovers after a clean window", 8'hff);
    start_round(1, 0, 0);
    check_outcome("rounds are ordered again", OutcomeOrdered);
    $finish;
  end
endmodule
