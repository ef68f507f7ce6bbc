// The repetition count and adaptive proportion tests of NIST SP 800-90B, section 4.4, on one ring's raw samples.
// The proportion test counts both values. An alarm lasts until a whole batch has passed the test.
module ring_health (
    input logic clk_i,
    input logic rst_ni,

    input logic sample_i,
    input logic sample_end_i,
    input logic batch_end_i,  // Comes with a batch's last sample.

    output logic repetition_alarm_o,
    output logic proportion_alarm_o
);
  `include "registers.svh"

  localparam int RunBits = $clog2(RepetitionCutoff + 1);
  localparam int OnesBits = $clog2(BatchSamples + 1);

  logic last_q, repeated_q, repeated;
  logic [RunBits-1:0] run_q, run;
  logic [OnesBits-1:0] ones_q, ones;

  assign run = sample_i != last_q ? RunBits'(1) : run_q + RunBits'(32'(run_q) < RepetitionCutoff);
  assign repeated = repeated_q || 32'(run) == RepetitionCutoff;
  assign ones = ones_q + OnesBits'(sample_i);

  always_ff @(posedge clk_i) begin
    if (!rst_ni) begin
      last_q <= 1'b0;
      run_q <= '0;
      repeated_q <= 1'b0;
      ones_q <= '0;
      // The first batch is the start-up test.
      repetition_alarm_o <= 1'b1;
      proportion_alarm_o <= 1'b1;
    end else if (sample_end_i) begin
      last_q <= sample_i;
      run_q <= run;
      repeated_q <= repeated && !batch_end_i;
      ones_q <= batch_end_i ? '0 : ones;
      if (repeated || batch_end_i) repetition_alarm_o <= repeated;
      if (batch_end_i) begin
        proportion_alarm_o <= 32'(ones) >= ProportionCutoff || 32'(ones) <= BatchSamples - ProportionCutoff;
      end
    end
  end
endmodule
