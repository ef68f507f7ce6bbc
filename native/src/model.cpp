#include "model.h"

#include <algorithm>
#include <atomic>
#include <bitset>
#include <numeric>

namespace ringlock {
namespace {

constexpr Seconds kWindow{double{kWindowCycles} / kClockHz};
constexpr Seconds kSampleInterval{double{kSampleCycles} / kClockHz};

// The states of hdl/rtl/ringlock_arbiter.sv: a pass over a list, each entry of it, and the rest of a turn and a round.
constexpr uint32_t kPassCycles = 1;
constexpr uint32_t kEntryCycles = 3;
constexpr uint32_t kTurnCycles = 4;
constexpr uint32_t kRoundCycles = 2;

// The same assumed delay and lengths as hdl/sim/ring_jitter_model.sv.
double nominalHz(uint32_t ring) { return 1 / (2 * (kShortestRing + 2 * ring) * 150e-12); }

}  // namespace

Model::Model(Bus& memory, uint32_t seed) : memory_(memory), order_(seed), noise_(~seed), coins_(seed + 1ull) {
  for (uint32_t offset = 0; offset < kSpan; offset += 4) memory_.write(offset, 0);
  for (uint32_t ring = 0; ring < kRings; ++ring) {
    memory_.write(wordAt(kRegLowLimit, ring), 1);
    memory_.write(wordAt(kRegHighLimit, ring), UINT32_MAX);
  }
  memory_.write(kRegVersion, kVersionMajor.with(kMajorVersion) | kVersionMinor.with(kMinorVersion));
  memory_.write(kRegSource, kSourceModel);
  memory_.write(kRegWindowCycles, kWindowCycles);
  memory_.write(kRegSampleCycles, kSampleCycles);
  // It begins as the start-up test ends.
  windows_ = kSampleCycles * kBatchSamples / kWindowCycles - 1;
  measureWindow();
  sift();
  memory_.write(kRegId, kIdentity);
}

bool Model::step() {
  const uint32_t sequence = kDoorbellSequence.of(memory_.read(kRegDoorbell));
  std::atomic_thread_fence(std::memory_order_acquire);
  if (memory_.now() >= windowEnd_) measureWindow();
  if (memory_.now() >= sampleEnd_) takeSample();
  sift();
  if (sequence == kReplySequence.of(memory_.read(kRegReply))) return false;

  const uint32_t outcome = runRound();
  std::atomic_thread_fence(std::memory_order_release);
  memory_.write(kRegReply, kReplySequence.with(sequence) | kReplyOutcome.with(outcome) | kReplyCycles.with(cycles_));
  return true;
}

void Model::inject(const RingFaults& faults) {
  faults_ = faults;
  measureWindow();
}

void Model::takeSample() {
  uint32_t bits = 0;
  for (uint32_t ring = 0; ring < kRings; ++ring) {
    const RingFault fault = faults_[ring];
    const bool one = coins_() % (fault == RingFault::kBiased ? 32 : 2) == 0;
    if (one && fault != RingFault::kStuck && fault != RingFault::kClocked) bits |= 1u << ring;
  }
  memory_.write(wordAt(kRegSample, sampled_ % kKeptSamples), kSampleRings.with(bits));
  std::atomic_thread_fence(std::memory_order_release);
  memory_.write(kRegSampled, ++sampled_);
  sampleEnd_ = memory_.now() + kSampleInterval;
}

void Model::measureWindow() {
  std::normal_distribution<double> wander(1, 1e-4);
  std::array<uint32_t, kRings> counts{};
  testAlarms_ = 0;
  for (uint32_t ring = 0; ring < kRings; ++ring) {
    const RingFault fault = faults_[ring];
    const bool follows = ring % 2 == 1 && (fault == RingFault::kLocked || faults_[ring - 1] == RingFault::kLocked);
    const double pace = fault == RingFault::kStuck ? 0 : fault == RingFault::kDrift ? 0.8 : 1;
    counts[ring] = follows ? counts[ring - 1] : uint32_t(pace * nominalHz(ring) * wander(noise_) * kWindow.count());
    memory_.write(wordAt(kRegCount, ring), counts[ring]);

    const bool constant = fault == RingFault::kStuck || fault == RingFault::kClocked;
    if (constant) testAlarms_ |= kAlarmsRepetition.with(1u << ring);
    if (constant || fault == RingFault::kBiased) testAlarms_ |= kAlarmsProportion.with(1u << ring);
    for (uint32_t other = 0; other < ring; ++other) {
      const auto [low, high] = std::minmax(counts[ring], counts[other]);
      if (high - low <= kLockMargin) testAlarms_ |= kAlarmsLocked.with(1u << ring | 1u << other);
    }
  }
  ++windows_;
  windowEnd_ = memory_.now() + kWindow;
}

void Model::sift() {
  uint32_t alarms = testAlarms_;
  for (uint32_t ring = 0; ring < kRings; ++ring) {
    const uint32_t count = memory_.read(wordAt(kRegCount, ring));
    if (count < memory_.read(wordAt(kRegLowLimit, ring)) || count > memory_.read(wordAt(kRegHighLimit, ring))) {
      alarms |= kAlarmsFrequency.with(1u << ring);
    }
  }
  passing_ = kHealthPassing.mask();
  for (const Field alarm : {kAlarmsFrequency, kAlarmsRepetition, kAlarmsProportion, kAlarmsLocked}) {
    passing_ &= ~alarm.of(alarms);
  }
  memory_.write(kRegAlarms, alarms);
  memory_.write(kRegHealth, kHealthPassing.with(passing_) | kHealthWindows.with(windows_));
}

uint32_t Model::runRound() {
  const uint32_t request = memory_.read(kRegRequest);
  const uint32_t claims = kRequestClaims.of(request);
  const uint32_t held = kRequestHeld.of(request);
  const uint32_t contenders = kRequestContenders.of(request);
  cycles_ = kRoundCycles;
  if (contenders == 0 || contenders > kMaxContenders || claims > kMaxClaims || held > claims) return kOutcomeBadRequest;
  if (std::bitset<kRings>(passing_).count() < kMinRings) return kOutcomeTooFewRings;

  for (uint32_t index = 0; index < claims; ++index) slots_[entry(index) / 2] = {};
  cycles_ += kPassCycles + kEntryCycles * claims;
  take(0, held, kTurnResult.with(kResultLostToHold));

  std::array<uint32_t, kMaxContenders> order;
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.begin() + contenders, order_);
  for (uint32_t turn = 0; turn < contenders; ++turn) {
    const uint32_t list = memory_.read(wordAt(kRegList, order[turn]));
    const uint32_t first = kListFirst.of(list);
    const uint32_t end = kListEnd.of(list);
    if (first > end || end > claims) return kOutcomeBadRequest;
    memory_.write(wordAt(kRegTurn, turn), kTurnContender.with(order[turn]) | takeTurn(first, end, order[turn]));
  }
  return kOutcomeOrdered;
}

uint32_t Model::takeTurn(uint32_t first, uint32_t end, uint32_t contender) {
  cycles_ += kTurnCycles;
  for (uint32_t index = first; index < end; ++index) {
    cycles_ += kEntryCycles;
    const uint32_t claim = entry(index);
    const Slot& slot = slots_[claim / 2];
    if (slot.taken && (slot.exclusive || claim % 2 == 1)) return slot.loss;
  }
  cycles_ += kPassCycles;
  take(first, end, kTurnResult.with(kResultLostToRival) | kTurnRival.with(contender));
  return kTurnResult.with(kResultGranted);
}

void Model::take(uint32_t first, uint32_t end, uint32_t loss) {
  cycles_ += kPassCycles + kEntryCycles * (end - first);
  for (uint32_t index = first; index < end; ++index) {
    const uint32_t claim = entry(index);
    Slot& slot = slots_[claim / 2];
    slot = {true, slot.exclusive || claim % 2 == 1, slot.taken ? slot.loss : loss};
  }
}

uint32_t Model::entry(uint32_t index) {
  return (index % 2 == 0 ? kClaimEven : kClaimOdd).of(memory_.read(wordAt(kRegClaim, index / 2)));
}

}  // namespace ringlock
