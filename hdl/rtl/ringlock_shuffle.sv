// Deals the contenders in a random order, one at a time: the Fisher-Yates shuffle. Scaling a random number to the
// contenders that remain never retries, and is off from uniform by at most Contenders / 2^RandomBits.
module ringlock_shuffle #(
    parameter int Contenders = 64,
    parameter int RandomBits = 24,
    localparam int Bits = $clog2(Contenders)
) (
    input logic clk_i,

    input  logic                  start_i,
    input  logic [        Bits:0] contenders_i,
    input  logic [RandomBits-1:0] random_i,
    // No sooner than two cycles after the start or the last draw. `contender_o` follows a cycle later.
    input  logic                  draw_i,
    output logic [      Bits-1:0] contender_o,
    output logic                  empty_o
);
  logic [Bits:0] remaining_q;
  logic [Bits-1:0] pick_q, last;
  logic [Bits+RandomBits-1:0] scaled;

  // A place holds its own number until something is moved there, so the pool needs no filling.
  logic [Bits-1:0] pool[Contenders];
  logic [Contenders-1:0] moved_q;

  assign last = Bits'(remaining_q - 1'b1);
  assign scaled = (Bits + RandomBits)'(random_i) * (Bits + RandomBits)'(remaining_q);
  assign empty_o = remaining_q == '0;

  always_ff @(posedge clk_i) begin
    pick_q <= Bits'(scaled >> RandomBits);
    if (start_i) begin
      remaining_q <= contenders_i;
      moved_q <= '0;
    end else if (draw_i) begin
      contender_o <= moved_q[pick_q] ? pool[pick_q] : pick_q;
      pool[pick_q] <= moved_q[last] ? pool[last] : last;
      moved_q[pick_q] <= 1'b1;
      remaining_q <= remaining_q - 1'b1;
    end
  end

`ifdef GRANT
  // The proof follows one contender through the pool.
  logic [Bits-1:0] f_place, f_at_place;
  assign f_at_place = moved_q[f_place] ? pool[f_place] : f_place;
`endif
endmodule
