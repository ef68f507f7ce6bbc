// Makes the accesses and requests that the driver never makes. Each must be answered, reported and harmless.
`timescale 1ps / 1ps

module bus_bench;
  `include "axi_master.svh"

  ringlock_block #(.CyclesPerSampleInBench(2)) block (.*);

  int faults = 0;

  task automatic check_fault(input string what, input logic [AddressBits-1:0] address, input logic [1:0] cause);
    faults++;
    read(RegFault);
    check(what, word, faults << FaultCountLsb | cause << FaultCauseLsb | address << FaultAddressLsb);
  endtask

  task automatic check_refused(input string what, input int contenders, input int held, input int claims);
    start_round(contenders, held, claims);
    check_outcome(what, OutcomeBadRequest);
  endtask

  initial begin
    // The rings are not on trial here, and take nearly all of a simulator's time.
    force block.enable_q = 1'b0;
    force block.core.enough_rings = 1'b1;
    reset();
    read(RegId);
    check("identity", word, Identity);
    read(RegSource);
    check("a bench is not hardware", word, SourceRtl);

    read(14'h1ffc);
    check("nothing reads as zero", word, 0);
    check_fault("a read of nothing", 14'h1ffc, CauseNoRegister);
    read(RegClaim);
    check_fault("a read of a write-only register", RegClaim, CauseNoRegister);
    write(RegId, 0);
    check_fault("a write to a read-only register", RegId, CauseNoRegister);
    read(RegCount + 1);
    check_fault("an unaligned read", RegCount + 1, CausePartial);

    write(RegScratch, 32'h12345678);
    wstrb_i <= 4'b0011;
    write(RegScratch, 0);
    wstrb_i <= '1;
    check_fault("a write of two bytes", RegScratch, CausePartial);
    read(RegScratch);
    check("that write changed nothing", word, 32'h12345678);

    check_refused("no contenders", 0, 0, 0);
    check_refused("too many contenders", MaxContenders + 1, 0, 0);
    check_refused("too many claims", 1, 0, MaxClaims + 1);
    check_refused("more held than claimed", 1, 3, 2);
    write(RegClaim, 3 << ClaimEvenLsb | 2 << ClaimOddLsb);
    write(RegList, 3 << ListEndLsb);
    check_refused("a list past the claims", 1, 0, 2);
    write(RegList, 2 << ListFirstLsb | 1 << ListEndLsb);
    check_refused("a list that ends before it starts", 1, 0, 2);

    write(RegList, 1 << ListFirstLsb | 2 << ListEndLsb);
    start_round(1, 1, 2);
    write(RegClaim, 0);
    check_fault("a write during a round", RegClaim, CauseBusy);
    check_outcome("that round ends", OutcomeOrdered);
    read(RegTurn);
    check("with the claims that it began with", word, ResultLostToHold << TurnResultLsb);
    $finish;
  end
endmodule
