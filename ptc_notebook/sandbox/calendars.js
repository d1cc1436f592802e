// An optional part: it puts Temporal and Intl on the recorded clock. See `parts.py`.

({ now, unbound }) => {
  const instant = () => Temporal.Instant.fromEpochMilliseconds(now());
  const zoned = (zone = Temporal.Now.timeZoneId()) => instant().toZonedDateTimeISO(zone);
  Object.assign(Temporal.Now, {
    instant,
    zonedDateTimeISO: zoned,
    plainDateTimeISO: (zone) => zoned(zone).toPlainDateTime(),
    plainDateISO: (zone) => zoned(zone).toPlainDate(),
    plainTimeISO: (zone) => zoned(zone).toPlainTime(),
  });

  const formats = Intl.DateTimeFormat.prototype;
  const formatOf = unbound(Reflect.getOwnPropertyDescriptor(formats, "format").get);
  const formatToParts = unbound(formats.formatToParts);
  Reflect.defineProperty(formats, "format", {
    get() {
      const format = formatOf(this);
      return (date = now()) => format(date);
    },
  });
  formats.formatToParts = function (date = now()) {
    return formatToParts(this, date);
  };
};
