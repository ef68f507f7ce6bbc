// Measures every ring by the window and tests it by the batch, and passes on the samples of those that have no alarm.
module ringlock_sieve #(
    parameter int RingCount = 8,
    // Powers of two. A batch is a whole number of windows.
    parameter int CyclesPerSample = 8,
    parameter int CyclesPerWindow = 8192
) (
    input logic clk_i,
    input logic rst_ni,

    input logic [ 4*RingCount-1:0] gray_i,
    input logic [32*RingCount-1:0] low_limits_i,
    input logic [32*RingCount-1:0] high_limits_i,

    output logic [32*RingCount-1:0] counts_o,
    output logic [   RingCount-1:0] frequency_alarms_o,
    output logic [   RingCount-1:0] repetition_alarms_o,
    output logic [   RingCount-1:0] proportion_alarms_o,
    output logic [   RingCount-1:0] locked_alarms_o,
    output logic [   RingCount-1:0] passing_o,
    output logic                    enough_o,
    output logic                    measured_o,  // A window's last alarms come out at the next clock.
    output logic                    sampled_o,
    output logic [   RingCount-1:0] raw_o,       // Every ring's sample, at `sampled_o`.
    output logic [   RingCount-1:0] samples_o    // Those to be mixed in. Zero between samples.
);
  `include "registers.svh"

  logic [$clog2(CyclesPerSample*BatchSamples)-1:0] cycle_q;
  logic sample_end, window_end, batch_end;
  logic [RingCount-1:0] samples, off_frequency;

  assign sample_end = &cycle_q[$clog2(CyclesPerSample)-1:0];
  assign window_end = &cycle_q[$clog2(CyclesPerWindow)-1:0];
  assign batch_end = &cycle_q;
  assign sampled_o = sample_end;
  assign raw_o = samples;

  for (genvar n = 0; n < RingCount; n++) begin : ring
    logic [31:0] count;

    ring_counter counter (
        .clk_i,
        .rst_ni,
        .gray_i(gray_i[4*n+:4]),
        .sample_end_i(sample_end),
        .window_end_i(window_end),
        .sample_o(samples[n]),
        .count_o(count)
    );

    ring_health health (
        .clk_i,
        .rst_ni,
        .sample_i(samples[n]),
        .sample_end_i(sample_end),
        .batch_end_i(batch_end),
        .repetition_alarm_o(repetition_alarms_o[n]),
        .proportion_alarm_o(proportion_alarms_o[n])
    );

    assign counts_o[32*n+:32] = count;
    assign off_frequency[n] = count < low_limits_i[32*n+:32] || count > high_limits_i[32*n+:32];
  end

  // The rings differ in length, so two that keep step for a whole window have locked to each other.
  function automatic logic [RingCount-1:0] in_step(input logic [32*RingCount-1:0] counts);
    in_step = '0;
    for (int a = 1; a < RingCount; a++) begin
      for (int b = 0; b < a; b++) begin
        if (is_near_zero(counts[32*a+:32] - counts[32*b+:32])) in_step = in_step | RingCount'(1 << a | 1 << b);
      end
    end
  endfunction

  function automatic logic is_near_zero(input logic [31:0] difference);
    is_near_zero = 1'b0;
    for (int near = -LockMargin; near <= LockMargin; near++) is_near_zero = is_near_zero || difference == near;
  endfunction

  // Counts in unary, which is a few LUTs and no adder.
  function automatic logic is_enough(input logic [RingCount-1:0] passing);
    logic [MinRings-1:0] tally;
    tally = '0;
    for (int n = 0; n < RingCount; n++) if (passing[n]) tally = {tally[MinRings-2:0], 1'b1};
    is_enough = tally[MinRings-1];
  endfunction

  assign passing_o = ~(frequency_alarms_o | repetition_alarms_o | proportion_alarms_o | locked_alarms_o);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      cycle_q <= '0;
      measured_o <= 1'b0;
      frequency_alarms_o <= '1;
      locked_alarms_o <= '1;
      enough_o <= 1'b0;
      samples_o <= '0;
    end else begin
      cycle_q <= cycle_q + 1'b1;
      measured_o <= window_end;
      frequency_alarms_o <= off_frequency;
      if (measured_o) locked_alarms_o <= in_step(counts_o);
      enough_o <= is_enough(passing_o);
      // While no round can be ordered every ring is mixed in, so that the first round after it is seeded.
      samples_o <= !sample_end ? '0 : enough_o ? samples & passing_o : samples;
    end
  end
endmodule
