// A canvas made ready for one drawing: its size, colours and coordinates, in CSS pixels.

const COLOURS = "paper ink faint rule granted live freed edge cursor break alarm harmed accent";

class Frame {
  constructor(canvas, margins, { time, height, axis }) {
    const [width, tall] = [canvas.clientWidth, canvas.clientHeight];
    canvas.width = Math.max(1, width * devicePixelRatio);
    canvas.height = Math.max(1, tall * devicePixelRatio);
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.textBaseline = "middle";
    Object.assign(this, { time, height, axis, left: margins.left, top: margins.top });
    this.right = Math.max(this.left + 1, width - margins.right);
    this.bottom = Math.max(this.top + 1, tall - margins.bottom);
    this.perMoment = (this.right - this.left) / time.size;
    this.perByte = (this.bottom - this.top) / height.size;
    const style = getComputedStyle(canvas);
    const property = (name) => style.getPropertyValue(`--${name}`).trim();
    this.colour = Object.fromEntries(COLOURS.split(" ").map((name) => [name, property(name)]));
    this.family = property("mono");
  }

  // Far-off coordinates are held near the canvas: huge shapes draw slowly and inexactly.
  x(time) {
    return clamp(
      this.left + (time - this.time.low) * this.perMoment,
      this.left - 20,
      this.right + 20,
    );
  }

  y(height) {
    return clamp(
      this.bottom - (height - this.height.low) * this.perByte,
      this.top - 20,
      this.bottom + 20,
    );
  }

  yOf(address) {
    return this.y(this.axis.height(address));
  }

  timeAt(x) {
    return this.time.low + (x - this.left) / this.perMoment;
  }

  heightAt(y) {
    return this.height.low + (this.bottom - y) / this.perByte;
  }

  shows(moment) {
    return this.time.low <= moment + 0.5 && moment + 0.5 <= this.time.high;
  }

  clipped(draw) {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(this.left, this.top, this.right - this.left, this.bottom - this.top);
    this.pen.clip();
    draw();
    this.pen.restore();
  }

  fill(colour, left, top, right, bottom, alpha = 1) {
    Object.assign(this.pen, { fillStyle: this.colour[colour], globalAlpha: alpha });
    this.pen.fillRect(left, top, right - left, bottom - top);
    this.pen.globalAlpha = 1;
  }

  stroke(colour, width, points, dashes = []) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: this.colour[colour], lineWidth: width });
    pen.setLineDash(dashes);
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(x, y);
    pen.stroke();
    pen.setLineDash([]);
  }

  polygon(colour, points) {
    this.pen.fillStyle = this.colour[colour];
    this.pen.beginPath();
    for (const [x, y] of points) this.pen.lineTo(x, y);
    this.pen.fill();
  }

  disc(colour, x, y, radius) {
    this.pen.fillStyle = this.colour[colour];
    this.pen.beginPath();
    this.pen.arc(x, y, radius, 0, 2 * Math.PI);
    this.pen.fill();
  }

  outline(colour, width, left, top, right, bottom) {
    Object.assign(this.pen, { strokeStyle: this.colour[colour], lineWidth: width });
    this.pen.strokeRect(left, top, right - left, bottom - top);
  }

  measure(text, bold = false) {
    this.pen.font = `${bold ? "bold 12px" : "11px"} ${this.family}`;
    return this.pen.measureText(text).width;
  }

  text(colour, text, x, y, { align = "left", bold = false } = {}) {
    this.measure("", bold);
    Object.assign(this.pen, { fillStyle: this.colour[colour], textAlign: align });
    this.pen.fillText(text, x, y);
  }
}
