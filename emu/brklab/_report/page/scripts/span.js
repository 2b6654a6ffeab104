// The part of one axis that is in view. It stays within its limits, and never gets too small.

class Span {
  constructor(least, most, smallest) {
    Object.assign(this, { least, most, smallest });
    this.showAll();
  }

  get size() {
    return this.high - this.low;
  }

  show(low, high) {
    const size = Math.min(Math.max(high - low, this.smallest), this.most - this.least);
    this.low = clamp((low + high - size) / 2, this.least, this.most - size);
    this.high = this.low + size;
  }

  showAll() {
    this.show(this.least, this.most);
  }

  centre(value, size = this.size) {
    this.show(value - size / 2, value + size / 2);
  }

  pan(share) {
    this.show(this.low + share * this.size, this.high + share * this.size);
  }

  zoom(factor, around) {
    const scale = Math.max(1 / factor, this.smallest / this.size);
    this.show(around + (this.low - around) * scale, around + (this.high - around) * scale);
  }

  overlaps(low, high) {
    return low <= this.high && high >= this.low;
  }

  // The middle of what is in view of a range, or of the view if none of it is.
  middleOf(low, high) {
    if (!this.overlaps(low, high)) return this.low + this.size / 2;
    return (Math.max(low, this.low) + Math.min(high, this.high)) / 2;
  }

  // Pan no further than it takes to see a range, or one end of it if it is too long.
  reveal(low, high) {
    const margin = this.size * 0.08;
    const fits = high - low <= this.size - 2 * margin;
    if (!fits && low < this.high && high > this.low) return;
    if (high > this.high) this.pan((high + margin - this.high) / this.size);
    else if (low < this.low) this.pan((low - margin - this.low) / this.size);
  }
}
