// FOR SIMULATION ONLY. The addon's `rtl` back end: the real core, with modelled rings and short windows.
module ringlock_sim (
    input logic clk_i,
    input logic rst_ni,

    input  logic [13:0] awaddr_i,
    input  logic        awvalid_i,
    output logic        awready_o,
    input  logic [31:0] wdata_i,
    input  logic [ 3:0] wstrb_i,
    input  logic        wvalid_i,
    output logic        wready_o,
    output logic        bvalid_o,
    input  logic        bready_i,
    input  logic [13:0] araddr_i,
    input  logic        arvalid_i,
    output logic        arready_o,
    output logic [31:0] rdata_o,
    output logic        rvalid_o,
    input  logic        rready_i,

    input logic [31:0] seed_i,
    input logic [23:0] faults_i
);
  `include "registers.svh"

  logic [4*Rings-1:0] gray;

  ring_jitter_model rings (
      .gray_o(gray),
      .*
  );

  ringlock_core #(
      .Source(SourceRtl),
      .CyclesPerSample(8),
      .CyclesPerWindow(4096)
  ) core (
      .gray_i(gray),
      .*
  );
endmodule
