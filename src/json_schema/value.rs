//! JSON values as a schema sees them. `serde_json::Value` is not used, because it would take over a hundred times the
//! size of a body that consists of small objects, would hide a repeated key, and would distinguish `1` from `1.0`.

use std::{cmp::Ordering, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};

const MAX_DEPTH: usize = 64;
const REPEATED_KEY: &str = "has a key twice in one object";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Json {
    Null,
    Boolean(bool),
    Number(Number),
    String(Box<str>),
    Array(Box<[Json]>),
    /// The fields are sorted by name, and no name is repeated.
    Object(Box<[(Box<str>, Json)]>),
    /// This stands for a form field whose media type is not parsed, such as XML. It fits every schema but `false`. The
    /// number is a hash of its content, for `uniqueItems`.
    Opaque(u64),
}

impl Json {
    /// Parses JSON. The error completes the sentence "the body …", and quotes nothing from the text.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let too_deep = || format!("is too deeply nested; the limit is {MAX_DEPTH} levels");
        match serde_json::from_slice::<Self>(text) {
            Ok(value) if value.depth() > MAX_DEPTH => Err(too_deep()),
            Ok(value) => Ok(value),
            Err(error) if error.is_data() => Err(REPEATED_KEY.to_owned()),
            Err(error) if error.to_string().starts_with("recursion limit") => Err(too_deep()),
            Err(error) => Err(format!("is not JSON: {error}")),
        }
    }

    /// Builds an object. Returns `None` if a name is repeated, since a backend might use the value that was not
    /// checked.
    pub fn object(mut fields: Vec<(Box<str>, Self)>) -> Option<Self> {
        fields.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        fields.windows(2).all(|pair| pair[0].0 != pair[1].0).then(|| Self::Object(fields.into()))
    }

    pub fn field(&self, name: &str) -> Option<&(Box<str>, Self)> {
        let Self::Object(fields) = self else { return None };
        fields.binary_search_by(|(key, _)| (**key).cmp(name)).ok().map(|index| &fields[index])
    }

    fn depth(&self) -> usize {
        match self {
            Self::Array(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Self::Object(fields) => 1 + fields.iter().map(|(_, value)| value.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// Returns the number of steps that it takes to hash or compare the whole value.
    pub fn steps(&self) -> usize {
        2 + match self {
            Self::String(text) => text.len() / 16,
            Self::Array(items) => items.iter().map(Self::steps).sum(),
            Self::Object(fields) => fields.iter().map(|(name, value)| 1 + name.len() / 16 + value.steps()).sum(),
            _ => 0,
        }
    }
}

/// A JSON number. Each number has one representation, so that equal numbers compare and hash equally.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    Signed(i64),
    /// This holds only integers above the range of `i64`.
    Unsigned(u64),
    /// This holds the bits of any other finite `f64`.
    Float(u64),
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let integer = text.parse().map(Self::Signed).or_else(|_| text.parse().map(Self::Unsigned));
        integer.ok().or_else(|| text.parse().ok().filter(|float: &f64| float.is_finite()).map(Self::from_float))
    }

    fn from_unsigned(number: u64) -> Self {
        number.try_into().map_or(Self::Unsigned(number), Self::Signed)
    }

    fn from_float(float: f64) -> Self {
        // An integer just below `i64::MIN` rounds to `i64::MIN` as a float, so that value stays a float.
        match float {
            _ if float.fract() != 0.0 || float <= i64::MIN as f64 || float >= u64::MAX as f64 => {
                Self::Float(float.to_bits())
            }
            ..0.0 => Self::Signed(float as i64),
            _ => Self::from_unsigned(float as u64),
        }
    }

    pub fn as_float(self) -> f64 {
        match self {
            Self::Signed(integer) => integer as f64,
            Self::Unsigned(integer) => integer as f64,
            Self::Float(bits) => f64::from_bits(bits),
        }
    }

    pub fn is_integer(self) -> bool {
        self.as_float().fract() == 0.0
    }

    pub fn compare(self, other: Self) -> Ordering {
        // Two numbers that round to the same float are told apart by their exact values.
        let exact = |number| match number {
            Self::Signed(integer) => i128::from(integer),
            Self::Unsigned(integer) => i128::from(integer),
            Self::Float(bits) => (f64::from_bits(bits) as i128).saturating_sub((f64::from_bits(bits) < 0.0).into()),
        };
        self.as_float().total_cmp(&other.as_float()).then_with(|| exact(self).cmp(&exact(other)))
    }

    /// Tests divisibility on the decimal digits, because in binary floating point 19.99 is not a multiple of 0.01.
    pub fn is_multiple_of(self, divisor: Self) -> bool {
        let ((digits, exponent), (divisor, divisor_exponent)) = (self.decimal(), divisor.decimal());
        // No divisor has more than 64 factors of 2 or of 5, so further factors of 10 change nothing.
        let zeros = (exponent - divisor_exponent).min(64);
        digits == 0 || (zeros >= 0 && (0..zeros).fold(digits % divisor, |rest, _| rest * 10 % divisor) == 0)
    }

    /// Returns the digits without sign and trailing zeros, and the power of ten that they are multiplied by.
    fn decimal(self) -> (u128, i32) {
        let scientific = match self {
            Self::Signed(integer) => format!("{:e}", integer.unsigned_abs()),
            Self::Unsigned(integer) => format!("{integer:e}"),
            Self::Float(bits) => format!("{:e}", f64::from_bits(bits).abs()),
        };
        let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
        let digits = mantissa.replace('.', "");
        (digits.parse().unwrap_or(1), exponent.parse().unwrap_or(0) + 1 - digits.len() as i32)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Signed(integer) => write!(f, "{integer}"),
            Self::Unsigned(integer) => write!(f, "{integer}"),
            Self::Float(_) => write!(f, "{:?}", self.as_float()),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(Json::Boolean(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(Json::Number(Number::Signed(value)))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(Json::Number(Number::from_unsigned(value)))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(Json::Number(Number::from_float(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json, E> {
        Ok(Json::String(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Json, A::Error> {
        let items: Result<_, _> = std::iter::from_fn(|| access.next_element().transpose()).collect();
        items.map(Json::Array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Json, A::Error> {
        let fields = std::iter::from_fn(|| access.next_entry().transpose()).collect::<Result<_, _>>()?;
        Json::object(fields).ok_or_else(|| de::Error::custom(REPEATED_KEY))
    }
}
