// FOR SIMULATION ONLY. In place of a ring, a Gray count that the cycle bench drives.
// verilator lint_off UNUSEDPARAM
module ring_oscillator #(
    parameter int Stages = 15
) (
    input  logic       enable_i,
    output logic [3:0] gray_o
);
  logic [3:0] driven = '0;
  assign gray_o = driven;
endmodule
