// Drives the two modules that the block design refers to, through their own ports and with a board's parameters.
`timescale 1ps / 1ps

module top_bench;
  `include "axi_master.svh"

  localparam int Build = 32'h6b49d200;

  logic [1:0] bresp, rresp;
  logic [2:0] timer_waves;
  logic fan_en_b;

  ringlock_fan fan (.*);

  ringlock_top #(
      .BUILD(Build)
  ) top (
      .aclk(clk_i),
      .aresetn(rst_ni),
      .s_axi_awaddr(awaddr_i),
      .s_axi_awvalid(awvalid_i),
      .s_axi_awready(awready_o),
      .s_axi_wdata(wdata_i),
      .s_axi_wstrb(wstrb_i),
      .s_axi_wvalid(wvalid_i),
      .s_axi_wready(wready_o),
      .s_axi_bresp(bresp),
      .s_axi_bvalid(bvalid_o),
      .s_axi_bready(bready_i),
      .s_axi_araddr(araddr_i),
      .s_axi_arvalid(arvalid_i),
      .s_axi_arready(arready_o),
      .s_axi_rdata(rdata_o),
      .s_axi_rresp(rresp),
      .s_axi_rvalid(rvalid_o),
      .s_axi_rready(rready_i)
  );

  always @(posedge clk_i) begin
    if (bvalid_o && bresp !== '0 || rvalid_o && rresp !== '0) $fatal(1, "an answer was not OKAY");
    if (rst_ni && awready_o !== wready_o) $fatal(1, "a write's address and data were not taken together");
  end

  // Waits a few cycles, and then looks at which answers are on offer.
  task automatic check_answers(input string what, input logic write_answer, input logic read_answer);
    repeat (4) @(posedge clk_i);
    check(what, {bvalid_o, rvalid_o}, {write_answer, read_answer});
  endtask

  task automatic check_read(input string what, input logic [AddressBits-1:0] address, input logic [31:0] wanted);
    read(address);
    check(what, word, wanted);
  endtask

  // Passes over all but the last few cycles of the sample, window or batch that is running.
  task automatic skip_to_end_of(input int cycles);
    @(negedge clk_i) top.arbitration.core.sieve.cycle_q |= cycles - 16;
    repeat (20) @(posedge clk_i);
  endtask

  initial begin
    for (int waves = 0; waves < 8; waves++) begin
      timer_waves = waves;
      #1 check("the fan follows the timer's third wave", fan_en_b, timer_waves[2]);
    end

    reset();
    check_answers("nothing is answered after reset", 0, 0);
    check_read("identity", RegId, Identity);
    check_read("it is the fabric", RegSource, SourceFabric);
    check_read("the build", RegBuild, Build);
    check_read("a board's window", RegWindowCycles, WindowCycles);
    check_read("a board's samples", RegSampleCycles, SampleCycles);

    for (int n = 0; n < 32; n++) begin
      write(RegScratch, 1 << n);
      check_read("a data line", RegScratch, 1 << n);
    end
    // Both addresses are refused as unaligned, and so come back in FAULT.
    for (int n = 0; n < AddressBits; n++) begin
      write(1 << n | 1, 0);
      read(RegFault);
      check("a write address line", word[FaultAddressLsb+:FaultAddressBits], 1 << n | 1);
      read(1 << n | 2);
      read(RegFault);
      check("a read address line", word[FaultAddressLsb+:FaultAddressBits], 1 << n | 2);
    end
    for (int n = 0; n < 4; n++) begin
      wstrb_i <= ~(4'b1 << n);
      write(RegScratch, 0);
      check_read("a strobe", RegScratch, 1 << 31);
    end
    wstrb_i <= '1;

    // With `bready` low, an answer that came too soon would still be there.
    {awvalid_i, bready_i} <= 2'b10;
    check_answers("an address waits for its data", 0, 0);
    bready_i <= 1'b1;
    write(RegScratch, 1);
    {wvalid_i, bready_i} <= 2'b10;
    check_answers("data waits for its address", 0, 0);
    bready_i <= 1'b1;
    write(RegScratch, 1);

    for (int write_first = 0; write_first < 2; write_first++) begin
      {bready_i, rready_i} <= '0;
      write(RegScratch, 1);
      read(RegId);
      check_answers("both answers wait", 1, 1);
      {bready_i, rready_i} <= write_first ? 2'b10 : 2'b01;
      check_answers("each ready takes its own answer", !write_first, write_first);
      {bready_i, rready_i} <= '1;
      check_answers("and then the other", 0, 0);
    end

    skip_to_end_of(SampleCycles);
    check_read("a sample is taken", RegSampled, 1);
    check_read("a sample is not a window", RegHealth, 0);
    skip_to_end_of(WindowCycles);
    check_read("a window is not the start-up test", RegHealth, 1 << HealthWindowsLsb);
    for (int n = 0; n < Rings; n++) begin
      read(RegCount + 4 * n);
      check("a ring runs", word > 100, 1);
    end

    rst_ni <= 1'b0;
    reset();
    check_read("a low aresetn resets", RegScratch, 0);
    $finish;
  end
endmodule
