// A clock, a reset and an AXI4-Lite master for the benches, which connect them to the block.
`include "registers.svh"

logic clk_i = 1'b0, rst_ni = 1'b0;
logic [AddressBits-1:0] awaddr_i, araddr_i;
logic [31:0] wdata_i, rdata_o;
logic [3:0] wstrb_i = '1;
logic awvalid_i = 1'b0, wvalid_i = 1'b0, arvalid_i = 1'b0, bready_i = 1'b1, rready_i = 1'b1;
logic awready_o, wready_o, bvalid_o, arready_o, rvalid_o;

// What the last read returned.
logic [31:0] word;

always #5000 clk_i = !clk_i;

task automatic reset;
  repeat (8) @(posedge clk_i);
  rst_ni <= 1'b1;
  @(posedge clk_i);
endtask

task automatic write(input logic [AddressBits-1:0] address, input logic [31:0] value);
  {awaddr_i, wdata_i, awvalid_i, wvalid_i} <= {address, value, 2'b11};
  do @(posedge clk_i); while (!awready_o);
  {awvalid_i, wvalid_i} <= '0;
  do @(posedge clk_i); while (!bvalid_o);
endtask

task automatic read(input logic [AddressBits-1:0] address);
  {araddr_i, arvalid_i} <= {address, 1'b1};
  do @(posedge clk_i); while (!arready_o);
  arvalid_i <= 1'b0;
  do @(posedge clk_i); while (!rvalid_o);
  word = rdata_o;
endtask

task automatic check(input string what, input logic [31:0] found, input logic [31:0] wanted);
  if (found !== wanted) $fatal(1, "%s: found %h, wanted %h", what, found, wanted);
  $display("ok: %s", what);
endtask

logic [DoorbellSequenceBits-1:0] round = '0;

task automatic start_round(input int contenders, input int held, input int claims);
  write(RegRequest, contenders << RequestContendersLsb | held << RequestHeldLsb | claims << RequestClaimsLsb);
  round++;
  write(RegDoorbell, round);
endtask

task automatic check_outcome(input string what, input logic [1:0] wanted);
  do read(RegReply); while (word[ReplySequenceLsb+:ReplySequenceBits] !== round);
  check(what, word[ReplyOutcomeLsb+:ReplyOutcomeBits], wanted);
endtask

initial begin
  repeat (10_000) @(posedge clk_i);
  $fatal(1, "the bench did not finish");
end
