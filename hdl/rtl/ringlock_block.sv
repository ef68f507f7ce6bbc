// The block as it is built: the core and its bank of rings.
module ringlock_block #(
    parameter int Build = 0,
    parameter int CyclesPerSampleInBench = 0  // A bench cannot wait for real windows. Zero on a board.
) (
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
    input  logic        rready_i
);
  `include "registers.svh"

  logic [4*Rings-1:0] gray;

  // A stopped ring settles, so each starts again with a single edge in flight.
  logic enable_q = 1'b0;
  always_ff @(posedge clk_i) enable_q <= rst_ni;

  for (genvar n = 0; n < Rings; n++) begin : bank
    ring_oscillator #(
        .Stages(ShortestRing + 2 * n)
    ) ring (
        .enable_i(enable_q),
        .gray_o  (gray[4*n+:4])
    );
  end

  ringlock_core #(
      .Source(CyclesPerSampleInBench == 0 ? SourceFabric : SourceRtl),
      .Build(Build),
      .CyclesPerSample(CyclesPerSampleInBench == 0 ? SampleCycles : CyclesPerSampleInBench),
      .CyclesPerWindow(CyclesPerSampleInBench == 0 ? WindowCycles : CyclesPerSampleInBench * BatchSamples)
  ) core (
      .gray_i(gray),
      .*
  );
endmodule
